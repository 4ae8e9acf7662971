"""Register and cache blocking of *contractions*: kernels that are shaped like a matrix product.

Each item `(i, j)` of such a kernel runs one long loop over `k`, which combines *row operands*, such as `a[i, k]`, with
*column operands*, such as `b[k, j]`. What it does with them is free, and no operation changes its order.

- `blocking.py` decides whether to block a kernel, and chooses the sizes. Start there.
- `contraction.py` recognises one, and takes it apart. It first has `launch_proof.py` drop the checks that one test of
  the launch proves, and `promotion.py` turn an element that the loop updates into a carried variable.
- `lifting.py` gives that shape to a kernel whose items are whole rows, and loop over `j` themselves.
- `block_sharing.py` shares the blocks among the threads, and `block_loops.py` builds the loops that pack and run one.
- `variation.py` says what each value depends on.
"""
