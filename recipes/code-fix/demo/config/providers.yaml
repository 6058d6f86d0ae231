providers:
  demo: { kind: scripted, script: replies.yaml }
