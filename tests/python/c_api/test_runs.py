import ctypes as c
import json
import queue
import threading

import numpy as np
import pytest

from .abi import FAIL, INVALID_ARGUMENT, NEGATE, OK, Pointer, items, parse

TWO = parse("(float[n] a, float[n] b) => (float[n] sum, float[n] y) { sum = Add(a, b)  y = Neg(a) }")
ENDLESS = parse(
    """(float[1] x) => (float[1] y) <bool yes = {1}> {
      y = Loop<body = b (int64 i, bool go, float[1] s) => (bool on, float[1] t) {
        on = Identity(go)  t = Neg(s) }>("", yes, x)
    }"""
)
Done = c.CFUNCTYPE(None, Pointer, Pointer, c.c_size_t, Pointer)


@pytest.mark.parametrize(
    ("feed", "output"),
    [({"z": [1]}, "y"), ({"x": [1]}, "z"), ({"x": np.ones(1)}, "y"), ({"x": [[1]]}, "y"), ({"x": 0}, "y")],
)
def test_bad_inputs_are_invalid_arguments(ort, feed, output):
    assert ort.code(ort.run, ort.session(NEGATE), feed, output) == INVALID_ARGUMENT


def test_only_what_the_chosen_outputs_need_is_run(ort):
    session = ort.session(TWO)
    assert ort.code(ort.run, session, {"a": [1]}, "sum") != OK
    assert (ort.code(ort.run, session, {"a": [1]}) == OK) == ort.either(True, False)


def test_preallocated_outputs_are_filled(ort):
    session, y = ort.session(NEGATE), np.zeros(2, np.float32)
    outputs = (Pointer * 1)(given := ort.value(y))
    ort.Run(session, None, ["x"], [ort.value([1, 2])], 1, ["y"], 1, outputs)
    assert (outputs[0], y.tolist()) == (given, [-1, -2])
    assert ort.code(ort.Run, session, None, ["x"], [ort.value([1])], 1, ["y"], 1, outputs) != OK


def test_a_cache_grows_in_the_buffer_that_past_and_present_share(ort, random):
    model = parse(
        """(float[1,1,32] q, float[1,1,16] k, float[1,1,16] v, float[1,1,n,16] keys, float[1,1,n,16] values,
            int32[1] last, int32 total) => (float[1,1,32] y, float[1,1,n,16] all_keys, float[1,1,n,16] all_values) {
          y, all_keys, all_values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, k, v, keys, values, last, total)
        }"""
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    session, names = ort.session(model), [x.name for x in model.graph.input]
    caches = np.full((2, 1, 1, 8, 16), 7, np.float32)
    shared = [ort.value(cache) for cache in caches]
    q, k, v = (random.standard_normal((4, 1, 1, size), np.float32) for size in (32, 16, 16))
    for step in range(4):
        lengths = [ort.value(np.array([step], np.int32)), ort.value(np.array(step + 1, np.int32))]
        inputs, outputs = [ort.value(x[step]) for x in (q, k, v)] + shared + lengths, (Pointer * 3)(None, *shared)
        ort.Run(session, None, names, inputs, 7, ["y", "all_keys", "all_values"], 3, outputs)
        weights = np.exp(q[step].reshape(2, 16) @ k[: step + 1, 0, 0].T / 4)
        wanted = weights / weights.sum(1, keepdims=True) @ v[: step + 1, 0, 0]
        np.testing.assert_allclose(ort.array(ort.own("Value", outputs[0])).reshape(2, 16), wanted, atol=1e-5)
    np.testing.assert_array_equal(caches[:, 0, 0, :4], np.stack([k, v])[:, :, 0, 0])
    assert (caches[:, 0, 0, 4:] == 7).all()


def test_run_options_are_read_back(ort):
    options = ort.own("RunOptions", ort.CreateRunOptions())
    assert [ort.RunOptionsGetRunLogSeverityLevel(options), ort.RunOptionsGetRunLogVerbosityLevel(options)] == [-1, 0]
    ort.RunOptionsSetRunTag(options, "tag")
    ort.RunOptionsSetRunLogSeverityLevel(options, 3)
    ort.RunOptionsSetRunLogVerbosityLevel(options, 2)
    ort.AddRunConfigEntry(options, "key", "value")
    assert [
        getattr(ort, f"RunOptionsGetRun{x}")(options) for x in ["Tag", "LogSeverityLevel", "LogVerbosityLevel"]
    ] == ["tag", 3, 2]
    assert [ort.GetRunConfigEntry(options, key) for key in ["key", "other"]] == ["value", None]
    assert ort.run(ort.session(NEGATE), {"x": [1]}, options=options) == [-1]


def test_terminate_ends_a_loop_and_can_be_taken_back(ort):
    options = ort.own("RunOptions", ort.CreateRunOptions())
    session = ort.session(ENDLESS)
    threading.Timer(0.02, ort.RunOptionsSetTerminate, [options]).start()
    assert ort.code(ort.run, session, {"x": [1]}, options=options) == FAIL
    ort.RunOptionsUnsetTerminate(options)
    assert ort.run(ort.session(NEGATE), {"x": [1]}, options=options) == [-1]


def test_one_run_is_profiled(ort, tmp_path):
    options, session = ort.own("RunOptions", ort.CreateRunOptions()), ort.session(NEGATE)
    ort.RunOptionsEnableProfiling(options, tmp_path / "run")
    ort.run(session, {"x": [1]}, options=options)
    ort.RunOptionsDisableProfiling(options)
    ort.run(session, {"x": [1]}, options=options)
    [trace] = tmp_path.glob("run_*.json")
    assert [event["name"] for event in json.loads(trace.read_text())].count("model_run") == 1


def test_asynchronous_runs_report_to_the_callback(ort):
    session, results = ort.session(NEGATE, ort.options(2)), queue.Queue()
    done = Done(
        lambda state, outputs, count, status: results.put((state, items(outputs, count), status, threading.get_ident()))
    )
    for state, name in enumerate(["x", "x", "unknown"], 1):
        ort.RunAsync(session, None, [name], [ort.value([state])], 1, ["y"], 1, (Pointer * 1)(), done, state)
    seen = {}
    for state, outputs, status, thread in (results.get(timeout=30) for _ in range(3)):
        assert thread != threading.get_ident()
        seen[state] = ([ort.array(ort.own("Value", x)).tolist() for x in outputs], ort.code(ort.check, status))
    assert seen == {1: ([[-1]], OK), 2: ([[-2]], OK), 3: ([], INVALID_ARGUMENT)}
    ort.release_all()


@pytest.mark.parametrize("is_released_by_callback", [False, True])
def test_releasing_a_session_finishes_its_asynchronous_runs(ours, is_released_by_callback):
    data, results, all_posted = NEGATE.SerializeToString(), queue.Queue(), threading.Event()
    session = ours.CreateSessionFromArray(ours.environment(), data, len(data), ours.options())

    @Done
    def done(state, outputs, count, _status):
        if state == 1 and is_released_by_callback and all_posted.wait():
            ours.ReleaseSession(session)
        results.put(items(outputs, count)[0])

    for state in range(1, 21):
        ours.RunAsync(session, None, ["x"], [ours.value([state])], 1, ["y"], 1, (Pointer * 1)(), done, state)
    all_posted.set()
    if not is_released_by_callback:
        ours.ReleaseSession(session)
        assert results.qsize() == 20
    assert sorted(-ours.array(ours.own("Value", results.get(timeout=30)))[0] for _ in range(20)) == list(range(1, 21))


def bound_values(ort, binding):
    address, count = ort.GetBoundOutputValues(binding, ort.allocator)
    values = [ort.array(ort.own("Value", value)).tolist() for value in items(address, count)]
    ort.AllocatorFree(ort.allocator, address)
    return values


def test_a_binding_keeps_its_values_from_run_to_run(ort):
    session, a, total = ort.session(TWO), np.array([1, 2], np.float32), np.zeros(2, np.float32)
    binding = ort.own("IoBinding", ort.CreateIoBinding(session))
    for name, array in [("a", a), ("b", a * 0), ("b", a * 10)]:
        value = ort.CreateTensorWithDataAsOrtValue(ort.cpu, array, 8, [2], 1, 1)
        ort.BindInput(binding, name, value)
        ort.ReleaseValue(value)
    ort.BindOutputToDevice(binding, "y", ort.cpu)
    ort.BindOutput(binding, "sum", ort.value(total))
    for wanted in [[[-1, -2], [11, 22]], [[-2, -3], [12, 23]]]:
        ort.SynchronizeBoundInputs(binding)
        ort.RunWithBinding(session, None, binding)
        ort.SynchronizeBoundOutputs(binding)
        assert (bound_values(ort, binding), total.tolist()) == (wanted, wanted[1])
        a += 1
    text = (Pointer * 1)()
    lengths, count = ort.GetBoundOutputNames(binding, ort.allocator, text)
    assert (c.string_at(text[0], 4), items(lengths, count, c.c_size_t)) == (b"ysum", [1, 3])
    assert ort.code(ort.BindInput, binding, "unknown", ort.value(a)) == FAIL
    ort.ClearBoundInputs(binding)
    assert ort.code(ort.RunWithBinding, session, None, binding) != OK
    ort.ClearBoundOutputs(binding)
    assert ort.GetBoundOutputValues(binding, ort.allocator) == [None, 0]


def test_an_output_that_the_binding_allocates_may_change_its_shape(ort):
    session = ort.session(NEGATE)
    binding = ort.own("IoBinding", ort.CreateIoBinding(session))
    ort.BindOutputToDevice(binding, "y", ort.cpu)
    codes = []
    for x in [[1], [1, 2]]:
        ort.BindInput(binding, "x", ort.value(x))
        codes.append(ort.code(ort.RunWithBinding, session, None, binding))
    assert [code == OK for code in codes] == [True, ort.either(True, False)]


def test_one_value_may_be_bound_as_input_and_output(ort):
    session, x = ort.session(NEGATE), np.array([1, 2], np.float32)
    binding = ort.own("IoBinding", ort.CreateIoBinding(session))
    ort.BindInput(binding, "x", value := ort.value(x))
    ort.BindOutput(binding, "y", value)
    ort.RunWithBinding(session, None, binding)
    assert x.tolist() == [-1, -2]
