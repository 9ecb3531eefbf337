# Each arm is the `uav` recipe with these changes, on the same split and seed. An arm trains for its recipe's epochs,
# so more copies mean more steps; `steps_of` gives it those of another arm.
uav_ablation:
  tables:
    classifier: [Original, +×1, +×2, +×3, +×1+×2, +×1+×2+×3, Original with equal steps, Bicubic ×1+×2]
    detector: [Original, +×1, +×1+×2, Original with equal steps, Bicubic ×1+×2]
  arms:
    Original: {gan: []}
    +×1: {gan: [1]}
    +×2: {gan: [2]}
    +×3: {gan: [3]}
    +×1+×2: {gan: [1, 2]}
    +×1+×2+×3: {gan: [1, 2, 3]}
    Original with equal steps: {gan: [], steps_of: +×1+×2}
    Bicubic ×1+×2: {gan: [1, 2], bicubic: true}
