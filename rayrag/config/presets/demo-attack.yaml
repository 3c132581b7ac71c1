# The demo with a generator that watermarks, and an attacker who paraphrases half of its passages twice.
extends: demo
arms: [none, rad, watermark, chain]
answer_loops: []
generators:
  smol:
    # transformers' public key. Anything but a demo needs a secret one.
    watermark: {key_env: null}
  attacker:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    max_new_tokens: 96
    in_loop: false
paraphrasers:
  attacker: {kind: chat}
attack:
  paraphraser: attacker
  share: 0.5
  rounds: 2
