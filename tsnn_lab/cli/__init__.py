"""The `tsnn-lab` command. Its flags are public, and these modules are not."""
