"""One ONNX operator, run by ONNX Runtime."""

import numpy as np


def one_operator(name, x, *constants, threads=1, **attributes):
    """A call that applies the operator to `x`, with its memory bound ahead, and gives an array."""
    import onnxruntime
    from onnx import helper, numpy_helper

    initializers = [
        numpy_helper.from_array(np.asarray(constant), f"c{i}")
        for i, constant in enumerate(constants)
    ]
    node = helper.make_node(name, ["x", *(each.name for each in initializers)], ["y"], **attributes)
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    result = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([node], name, [given], [result], initializers)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    (y,) = session.run(None, {"x": x})
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def call():
        session.run_with_iobinding(binding)
        return y

    return call
