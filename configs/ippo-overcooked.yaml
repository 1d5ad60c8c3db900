# IPPO: two cooks make soup, in the kitchen env.kwargs.layout (the jaxmarl extra)
algorithm: ippo
env: {id: "jaxmarl:overcooked", kwargs: {layout: cramped_room}, copies: 64}
total_steps: 3_000_000
share_actor: true
gae_lambda: 0.95
