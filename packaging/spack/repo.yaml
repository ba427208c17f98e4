repo:
  namespace: sidelane
