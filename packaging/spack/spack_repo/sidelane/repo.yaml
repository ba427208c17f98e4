repo:
  namespace: sidelane
  api: v2.0
