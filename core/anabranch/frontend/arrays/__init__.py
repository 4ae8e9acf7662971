"""NumPy inside a kernel: the handlers of its functions of arrays, and of their methods and operators.

An element is any symbolic number, and is computed by the handler for numbers. So arrays follow the rules of scalars,
and there is nothing here about particular dtypes. The kinds of array are in `values.ndarrays`.

- `operands`: turns arguments into arrays, axes and shapes, and makes results.
- `broadcasting`: finds and checks common shapes.
- `elementwise`: maps the functions of numbers over arrays.
- `subscripts` and `views`: indexing, and the other ways to see an array's elements.
- `stores` and `overlap`: assignment, and whether its right side must be read first.
- `reductions`, `products` and `searching`: sums and their kin; `@` and its kin; `searchsorted`.
- `creation`: new arrays.
"""
