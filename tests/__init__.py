# Without this file, a package named "tests" that some wheel installs would hide this folder.
