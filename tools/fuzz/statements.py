"""The statements that random programs are made of.

    {a}      an array that the program holds        {s} {t}  numbers, literal or not
    {b} {c}  arrays, mostly of the same shape       {m}      a mask of that shape
    {x}      any array                              {i} {j}  indices that pick as many elements
    {op}     an arithmetic operator                 {ax}     an axis
    {do}     an update

All are exact on small whole numbers, so that a branch goes the same way with and without a kernel.
"""


def _lines(text: str) -> list[str]:
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" ;; ")]


VALUES = _lines("""
    {a} {op} {b} ;; {a} {op} {s} ;; {s} {op} {a} ;; {a} {op} {x} ;; {a} * {s} + {b} ;; -{a}
    abs({a}) ;; {a} / 2 ;; {a} // 2 ;; {a} % 3 ;; {a} ** 2 ;; {m} ;; {m} & ({c} != {t}) ;; ~{m}
    xp.where({m}, {a}, {c}) ;; xp.where({m}, {a}, {s}) ;; xp.maximum({a}, {b}) ;; xp.sign({a})
    xp.clip({a}, -1, 2) ;; {a}.clip({s}, {t}) ;; xp.floor({a} / 2) ;; {a}.round() ;; xp.isnan({a})
    {a} ;; {a} ;; +{a} ;; {a}[{i}] ;; {a}[{i}] ;; {a}[{i}] {op} {b}[{j}] ;; {a}.T ;; {a}[None]
    {a}.reshape(-1) ;; {a}.ravel() ;; {a}.flatten() ;; {a}.T.reshape({a}.shape) ;; {a}.squeeze()
    {a}[1:] - {a}[:-1] ;; {a}[2:] + {a}[:-2] - 2 * {a}[1:-1] ;; xp.diff({a}) ;; {a}[state.count]
    xp.roll({a}, 1, {ax}) ;; xp.flip({a}, ({ax},)) ;; xp.stack([{a}, {b}], {ax})
    xp.concatenate([{a}, {b}[{i}]]) ;; xp.concatenate([{a}, {b}], {ax}) ;; xp.tile({a}, (2,))
    xp.broadcast_to({a}, (2, *{a}.shape)) ;; {a}.swapaxes(0, -1) ;; {a}[state.count :]
    {a}[{m}] ;; {a}[{m}] {op} {b}[{m}] ;; {a}[{m}].sum() ;; {a}[[0, -1, 0]] ;; {a}[({b} > 0) * 1]
    {a}.sum() ;; {a}.max() ;; {a}.min() ;; {a}.sum({ax}) ;; {a}.cumsum({ax}) ;; xp.sum({a}, {ax})
    {a} - {a}.max() ;; xp.amax({a}, {ax}) ;; {m}.sum() ;; {m}.any() ;; {a}.argmax()
    xp.zeros_like({a}) ;; xp.ones_like({a}) * {s} ;; xp.full_like({a}, 3) ;; xp.zeros({a}.shape)
    xp.arange({a}.shape[-1]) ;; xp.asarray({a}) ;; xp.asarray([1.0, {s}])
    float({a}.sum()) ;; {a}.max().item() ;; len({a}) ;; {s} {op} {t} ;; max({s}, {t})
    {a} @ {b}.T ;; xp.unique({a}) ;; xp.cumprod(xp.sign({a}), {ax}) ;; xp.triu({a})
    state.scaled({a}) ;; sum([{a}, {b}, {c}]) ;; [z * 2 for z in ({a}, {b})][state.flag]
    {a} if {m}.any() else {b} ;; {a} * sum(state.history) ;; (lambda z: z + {a})({b})
    shifted({a}, {s}) ;; shifted({a}, by={b}) ;; cached(state.count) * {a} ;; {a}[0] * {b}[-1]
    {a}[: int({m}.sum())] ;; {a}[{m}].shape[0] ;; {a}[{m}][:2] ;; xp.stack([z + 1 for z in {a}])
    next(z for z in ({a}, {b}) if z.sum() > 0 or z is {b}) ;; {s} * {a}.sum() ;; {a}[0, ...]
    {a} + float(rng.integers(3)) ;; lw.add({a}, {a}) ;; lw.abs({a}) ;; dict(p={a}, q={b})["q"]
""")
UPDATES = _lines("""
    {a} {op}= {b} ;; {a} {op}= {s} ;; {a} {op}= {x} ;; {a}[{i}] = {s} ;; {a}[{i}] = {b}[{j}]
    {a}[{i}] {op}= {b}[{j}] ;; {a}[{i}] {op}= {s} ;; {a}[{m}] = {s} ;; {a}[{m}] {op}= {s}
    {a}[{m}] = {c}[{m}] ;; {a}[...] = {b} {op} {c} ;; {a}[1:-1] = {a}[2:] + {a}[:-2]
    xp.add({b}, {c}, out={a}) ;; xp.negative({b}, out={a}) ;; {a}[[0, -1]] = {s}
    {a}[0], {a}[-1] = {a}[-1], {a}[0] ;; {a}[state.count] = {s} ;; {a} = {b} {op} {c}
    {a}, {b} = {b}, {a} ;; {a}.T[{i}] = {s} ;; {a}.reshape(-1)[1:3] = {s} ;; {s} {op}= 1
    {a}[{i}][{m}[{i}]] = {s} ;; {a}[{i}] = {a}[{j}] ;; {a}[:] = {a}.sum({ax}) ;; halve({a})
    {a}[{i}], {b}[{j}] = {b}[{j}], {a}[{i}] ;; {a}[...] = {b}.T ;; {a} &= {m} ;; {a} //= 2
    {a}[0] = {a}.sum() ;; {a}[{m}] = {a}[{m}] * {s} + 1 ;; {a}[({b} > 0) * 1] = {s}
    xp.add({b}[{j}], 1, out={a}[{i}]) ;; {a}[{m}.argmax() % len({a})] = {s}
""")
STORES = _lines("""
    state.array = {a} ;; state.count = (state.count + 1) % 3 ;; state.table["shift"] = {s}
    state.history.append({s}) ;; state.gain = {s} ;; state.table["kept"] = {a}[{i}]
""")
"""After one of these a trace is not kept, so they are rare."""
CONTROL = _lines("""
    if {m}.any(): {do} ;; if {a}.sum() > {b}.sum(): {do} ;; if state.flag: {do} ;; if k > 1: {do}
    if {a} is {b}: {do} ;; if len({a}) % 2: {do} ;; for _ in range(2): {do}
    for _ in range(state.count): {do} ;; if {m}.all(): return {a} ;; if {a}.min() > 0: {do}
    with suppress(Exception): {do} ;; for _ in range(int({m}.sum()) % 3): {do}
    with np.errstate(all="raise"): {do} ;; if {a}.shape == {x}.shape: {do}
    if {a}.min() > 0: raise ValueError ;; for z in ({a}, {b}): z += 1
""")
RESULTS = _lines("""
    {a}.mean() ;; {a}.std() ;; {a} - {a}.mean({ax}) ;; xp.exp(-abs({a} / 2)) ;; xp.sqrt({a} / 2)
    {a} / {b} ;; xp.log({a} / 2) * {s} ;; {a}.var({ax})
""")
"""These round, so nothing is computed from them."""

_NUMPY_VALUES = _lines("""
    {a}.copy() ;; {a}.astype("float32") ;; {a}.astype({a}.dtype, copy=False) ;; {a}[::-1]
    np.array({a}) ;; np.ascontiguousarray({a}) ;; np.sort({a}) ;; np.pad({a}, 1) ;; {a}.view()
    np.pad({a}, 1, "edge") ;; np.take({a}, [1, 0], {ax}, mode="clip") ;; np.repeat({a}, 2, {ax})
    {a}.sum({ax}, keepdims=True) ;; np.nan_to_num({a}) ;; np.nansum({a}) ;; np.diagonal({a})
    np.select([{m}], [{a}], {s}) ;; np.split({a}, [1])[1] ;; np.median({a}) ;; np.float64({s})
    np.lib.stride_tricks.sliding_window_view({a}, 2, {ax}) ;; np.atleast_2d({a}) ;; {a}.real
    np.where({m})[0] ;; np.rot90({a}) ;; np.hstack([{a}, {b}]) ;; np.moveaxis({a}, 0, -1)
    {a}.reshape(-1, order="F") ;; np.empty_like({a}).shape[0] ;; {a}.flags.c_contiguous
    np.shares_memory({a}, {x}) ;; np.array([{a}.sum(), {s}]) ;; np.outer({a}, {b}) ;; {a}[()]
    np.pad({a}, 2, "wrap") ;; np.pad({a}, (1, 2), "reflect") ;; np.array({s}) ;; {a}.tolist()[0]
    np.gradient({a}, axis={ax}) ;; np.convolve({a}, [1, 2], "same") ;; np.count_nonzero({a})
    {a}.astype("int16") if {a}.min() >= 0 else {a} ;; np.append({a}, {s}) ;; np.delete({a}, 0)
    np.einsum("...i->i...", {a}) ;; np.asfortranarray({a}) ;; {a}.ravel("K")
""")
_NUMPY_UPDATES = _lines("""
    {a}.fill({s}) ;; {a}.sort() ;; np.copyto({a}, {c}, where={m}) ;; np.putmask({a}, {m}, {s})
    np.add.at({a}, [0, 0], 1) ;; np.multiply({b}, 2, out={a}, where={m}) ;; {a}.flat[0] = {s}
    np.clip({a}, -1, 1, out={a}) ;; {a}[::-1] = {b}
    rng.shuffle({a})
""")
_LABELLED_VALUES = _lines("""
    {a}.copy() ;; {a}.copy(deep=False) ;; {a}.fillna({s}) ;; {a}.fillna({b}) ;; {a}.where({m})
    {a}.where({m}, {c}) ;; {a}.where({m}, {s}) ;; {a}.isnull() ;; {a}.count() ;; {a}.values
    {a}.astype("float32") ;; {a}.to_numpy() ;; {a}.sum(skipna=False) ;; np.clip({a}, {b}, None)
    {a} * len({a}.attrs) ;; {a}.cumsum() ;; np.max({a}) ;; {a}.loc[1:] ;; {a} // {b} ;; {a} % {b}
""")
_LABELLED_UPDATES = _lines("""
    {a}.loc[1] = {s} ;; {a}.attrs["unit"] = "kg" ;; {a}.name = "new" ;; {a}.values[0] = {s}
""")
_PANDAS_VALUES = _lines("""
    {a}.mask({m}, {s}) ;; {a}.between({s}, {t}) ;; {a}.shift(1) ;; {a}.iloc[::-1] ;; {a}.dropna()
    {a}.c0 ;; {a}["c1"] ;; {a} - {a}.min() ;; {a}.max(axis={ax}) ;; {a}.rolling(2).sum()
""")
_PANDAS_UPDATES = _lines("""
    {a}.iloc[0] = {s} ;; {a}.fillna(0, inplace=True) ;; {a}["c0"] = {a}["c1"] * 2
    {a}.index = {a}.index + 1 ;; {a}.clip(0, 2, inplace=True)
""")
_XARRAY_VALUES = _lines("""
    {a}.sum("x") ;; {a} * {b}.max("x") ;; {a}.isel(x=0) ;; {a}.shift(x=1) ;; {a}.cumsum("x")
    {a}.sizes["x"] ;; {a}.data ;; {a}.rename(x="w") ;; {a}.min("y") {op} {b} ;; {a}.height
""")
_MASKED_VALUES = _lines("""
    {a}.filled({s}) ;; {a}.mask ;; {a}.data ;; np.ma.getmaskarray({a}) ;; {a}.count()
    np.ma.masked_where({m}, {a}) ;; {a} // {b} ;; {a} % {b} ;; {a} == {b} ;; {a}.compressed()
""")
_MASKED_UPDATES = _lines("""
    {a}[0] = np.ma.masked ;; {a}.mask[-1] = True ;; {a}.fill_value = 7 ;; {a}.harden_mask()
""")
_TORCH_VALUES = _lines("""
    {a}.clone() ;; {a}.contiguous() ;; {a}.float() ;; {a}.double() ;; {a}.detach() ;; {a}.relu()
    {a}.view(-1) ;; {a}.unsqueeze({ax}) ;; {a}.masked_fill({m}, {s}) ;; {a}.sort().values
    {a}.chunk(2)[-1] ;; {a}.expand(2, *{a}.shape) ;; {a}.sum({ax}, keepdim=True) ;; {a}.numpy()
    {a}.to({b}.dtype) ;; {a}.max({ax}).values ;; {a}.unbind({ax})[0] ;; {a}.add({b}, alpha=2)
""")
_TORCH_UPDATES = _lines("""
    {a}.add_({b}) ;; {a}.mul_({s}) ;; {a}.copy_({b}) ;; {a}.zero_() ;; {a}.clamp_(-1, 2)
    {a}.masked_fill_({m}, {s}) ;; {a}.addcmul_({b}, {c}) ;; {a}.data.sub_(1) ;; {a}.t_()
""")

OF_KIND = {
    # On `np.ma.masked`, this `cumsum` crashes NumPy.
    "numpy": (_NUMPY_VALUES, [*_NUMPY_UPDATES, "np.cumsum({b}, {ax}, out={a})"]),
    "dask": (_NUMPY_VALUES, UPDATES),
    "masked": (_NUMPY_VALUES + 3 * _MASKED_VALUES, _NUMPY_UPDATES + 2 * _MASKED_UPDATES),
    "series": (_LABELLED_VALUES + _PANDAS_VALUES, _LABELLED_UPDATES + _PANDAS_UPDATES),
    "frame": (_LABELLED_VALUES + _PANDAS_VALUES, _LABELLED_UPDATES + _PANDAS_UPDATES),
    "xarray": (_LABELLED_VALUES + _XARRAY_VALUES, _LABELLED_UPDATES),
    "torch": (_TORCH_VALUES, _TORCH_UPDATES),
}
"""The values and updates that only some kinds of array have."""
