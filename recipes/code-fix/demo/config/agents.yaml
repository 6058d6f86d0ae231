default_lane: demo
