task_class: reproduce
nodes:
  - name: reproducer
    type: researcher
    model_lane: reproducer
    prompt_ref: prompts/reproducer.md
    outputs: [{name: test, path: reproduction.md}]
