"""Custom operators whose kernels are Python functions."""

import ctypes as c

from .abi import FLOAT, Pointer, struct

REQUIRED, OPTIONAL, VARIADIC = 0, 1, 2


def member(result, *parameters):
    return c.CFUNCTYPE(result, Pointer, *parameters)


# Each member, with the version that added it.
MEMBERS = {
    "CreateKernel": (1, member(Pointer, Pointer, Pointer)),
    "GetName": (1, member(Pointer)),
    "GetExecutionProviderType": (1, member(Pointer)),
    "GetInputType": (1, member(c.c_int, c.c_size_t)),
    "GetInputTypeCount": (1, member(c.c_size_t)),
    "GetOutputType": (1, member(c.c_int, c.c_size_t)),
    "GetOutputTypeCount": (1, member(c.c_size_t)),
    "KernelCompute": (1, member(None, Pointer)),
    "KernelDestroy": (1, member(None)),
    "GetInputCharacteristic": (8, member(c.c_int, c.c_size_t)),
    "GetOutputCharacteristic": (8, member(c.c_int, c.c_size_t)),
    "GetInputMemoryType": (13, member(c.c_int, c.c_size_t)),
    "GetVariadicInputMinArity": (14, member(c.c_int)),
    "GetVariadicInputHomogeneity": (14, member(c.c_int)),
    "GetVariadicOutputMinArity": (14, member(c.c_int)),
    "GetVariadicOutputHomogeneity": (14, member(c.c_int)),
    "CreateKernelV2": (16, member(Pointer, Pointer, Pointer, c.POINTER(Pointer))),
    "KernelComputeV2": (16, member(Pointer, Pointer)),
    "InferOutputShapeFn": (17, member(Pointer, Pointer)),
    "GetStartVersion": (17, member(c.c_int)),
    "GetEndVersion": (17, member(c.c_int)),
    **{name: (18, member(None)) for name in ["GetMayInplace", "ReleaseMayInplace", "GetAliasMap", "ReleaseAliasMap"]},
}
CustomOp = struct(version=c.c_uint32, **{name: kind for name, (_, kind) in MEMBERS.items()})


class Operator:
    """`create(info)`, `compute(context)` and `infer(context)` may return a status. An input or output is a type, or a
    type and its characteristic."""

    def __init__(
        self,
        compute,
        inputs=(FLOAT,),
        outputs=(FLOAT,),
        *,
        create=None,
        infer=None,
        version=30,
        opsets=(1, 2**31 - 1),
        provider=None,
    ):
        self.created, self.destroyed, self.api, self.failures = 0, 0, None, []
        texts = [c.create_string_buffer(text.encode()) for text in ["Op", provider or ""]]
        inputs, outputs = ([x if isinstance(x, tuple) else (x, REQUIRED) for x in side] for side in (inputs, outputs))

        def create_kernel(_, api, info, kernel):
            self.api = api
            status = self.guarded(create, info) if create else None
            self.created += not status
            kernel[0] = 1
            return status

        def destroy(_):
            self.destroyed += 1

        functions = {
            "GetName": lambda _: c.addressof(texts[0]),
            "GetExecutionProviderType": lambda _: provider and c.addressof(texts[1]),
            "KernelDestroy": destroy,
            "GetInputMemoryType": lambda *_: 0,
            "GetStartVersion": lambda _: opsets[0],
            "GetEndVersion": lambda _: opsets[1],
            "InferOutputShapeFn": infer and (lambda _, context: self.guarded(infer, context)),
        }
        for word, side in [("Input", inputs), ("Output", outputs)]:
            functions[f"Get{word}Type"] = lambda _, i, side=side: side[i][0]
            functions[f"Get{word}TypeCount"] = lambda _, side=side: len(side)
            functions[f"Get{word}Characteristic"] = lambda _, i, side=side: side[i][1]
            functions[f"GetVariadic{word}MinArity"] = lambda _: 2
            functions[f"GetVariadic{word}Homogeneity"] = lambda _, side=side: side[-1][0] != 0
        if version >= 16:
            functions |= {
                "CreateKernelV2": create_kernel,
                "KernelComputeV2": lambda _, context: self.guarded(compute, context),
            }
        else:
            functions["CreateKernel"] = lambda _, api, info: create_kernel(_, api, info, [None]) or 1
            functions["KernelCompute"] = lambda _, context: self.guarded(compute, context)
        self.struct = CustomOp(version)
        for name, (_, kind) in MEMBERS.items():
            if functions.get(name):
                setattr(self.struct, name, kind(functions[name]))

    def poison_later_members(self):
        for name, (since, kind) in MEMBERS.items():
            if since > self.struct.version:
                setattr(self.struct, name, kind(1))

    def guarded(self, function, argument):
        """ctypes would swallow an exception."""
        try:
            return function(argument)
        except Exception as error:
            self.failures.append(error)


def options_with(ort, *operators, threads=1):
    domain = ort.own("CustomOpDomain", ort.CreateCustomOpDomain("own"))
    options = ort.options(threads)
    ort.AddCustomOpDomain(options, domain)
    for operator in operators:
        ort.CustomOpDomain_Add(domain, operator.struct)
        ort.operators.append(operator)
    return options
