"""What every package needs: errors, checks of arguments, paths and reports."""

VERSION = "0.2.0"
