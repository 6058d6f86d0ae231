kind: deterministic
allow_vacuous: true
