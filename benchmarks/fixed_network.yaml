# A control: one good network, written down beforehand, with nearly the whole budget on our trainer.
DeepSwarm:
  final: {share: 0.95, finalists: 1}

Nodes:
  Input: {type: Input, transitions: {A: 1}}
  A: {type: ConvBlock, attributes: {filter_count: 32, pool: max}, transitions: {B: 0}}
  B: {type: ConvBlock, attributes: {filter_count: 64}, transitions: {C: 0}}
  C: {type: ConvBlock, attributes: {filter_count: 96, pool: max}, transitions: {D: 0}}
  D: {type: ConvBlock, attributes: {filter_count: 128, pool: max}, transitions: {E: 0}}
  E: {type: ConvBlock, attributes: {filter_count: 128}, transitions: {Pool: 0}}
  Pool: {type: GlobalPool, attributes: {pool_type: max}, transitions: {Output: 0}}
  Output: {type: Output}
