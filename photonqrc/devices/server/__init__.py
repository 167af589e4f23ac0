"""Any device of the X8 family, behind the protocol that `sf.RemoteEngine` speaks."""
