"""The checking mode: runs a launch on the result of each pass, and names the first pass that changed its meaning."""
