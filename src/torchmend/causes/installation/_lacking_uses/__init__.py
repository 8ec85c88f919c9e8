"""The uses that the installed releases lack, by the libraries' history."""
