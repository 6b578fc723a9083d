"""Arrays with a mask or labels. What is known to be the same is fused; the library does the rest.

For two Series, `np.exp(a) * b` leaves these steps on the tape:

    form, notes, data, index = take_apart(a), and likewise for b
    guard  each form, each array's type and layout, and that the indexes are identical
    notes  = what pandas makes of the names and attrs: it runs `exp` and `*` on two elements, once
    data   = the compiled loop
    result = build(form, notes, data, index)

So no rule about names, attributes or fill values is written down here. See `trials.py`.
"""
