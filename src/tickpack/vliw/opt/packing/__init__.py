"""Pack narrow elements into words: the last step of type legalisation, before any other pass.

The tracer gives each 8- or 16-bit element a word of its own, even in memory. A *plane* of a packed array is the k-th
element of every word, and takes one contiguous read, a shift and a mask. So a store asks for its value plane by plane,
and each request is pushed up through the arithmetic until it reaches a load:

    out[:] = f(a[1:])    becomes    out = f(A[:] >> 8 & 255) | f(A[:] >> 16 & 255) << 8 | ... | f(A[1:] & 255) << 24

A request that cannot be pushed further is a view of the whole value, which is slower but always right.
"""
