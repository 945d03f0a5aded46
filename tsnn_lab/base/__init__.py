"""What every package needs: errors, checks of arguments, paths and reports."""
