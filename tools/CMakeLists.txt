# The executable and the libraries that only it needs.
