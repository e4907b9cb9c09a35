"""The exceptions, which carry the command line's messages."""


class Error(Exception):
    """docstruct failed. The message gives the cause and any remedy."""


class BadInput(Error, ValueError):
    """A recipe, argument or file is wrong."""


class DocstructWarning(UserWarning):
    """Something may make a result wrong or the work slow."""
