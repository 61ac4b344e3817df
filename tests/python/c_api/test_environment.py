import ctypes as c
import os
import threading

import numpy as np
import pytest

from .abi import FAIL, FLOAT, INVALID_ARGUMENT, NEGATE, NOT_IMPLEMENTED, OK, SLOTS, Pointer, items, parse, struct

Log = c.CFUNCTYPE(None, Pointer, c.c_int, c.c_char_p, c.c_char_p, c.c_char_p, c.c_char_p)
Allocate, Free, Info = (
    c.CFUNCTYPE(Pointer, Pointer, c.c_size_t),
    c.CFUNCTYPE(None, Pointer, Pointer),
    c.CFUNCTYPE(Pointer, Pointer),
)
Allocator = struct(version=c.c_uint32, Alloc=Allocate, Free=Free, Info=Info)
Body = c.CFUNCTYPE(None, Pointer)
LARGE = parse("(float[n] x) => (float[n] y) { y = Mul(x, x) }")


class Threads:
    """Makes a library's threads."""

    def __init__(self):
        self.started, self.joined, self.states = [], [], []
        self.create = c.CFUNCTYPE(Pointer, Pointer, Body, Pointer)(self._create)
        self.join = Body(self._join)

    def _create(self, state, body, argument):
        self.states.append(state)
        self.started.append(threading.Thread(target=body, args=[argument]))
        self.started[-1].start()
        return len(self.started)

    def _join(self, handle):
        self.started[handle - 1].join()
        self.joined.append(handle)


def counting_allocator(ort):
    live = {}

    def allocate(_, size):
        block = np.zeros(size + 64, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 64
        live[address] = block
        return address

    def free(_, address):
        del live[address]

    return Allocator(1, Allocate(allocate), Free(free), Info(lambda _: ort.cpu)), live


def test_versions_and_tables(ort):
    newest = int(ort.version.split(".")[1])
    assert all(ort.get_api(version) for version in range(1, newest + 1))
    assert not ort.get_api(newest + 1)
    tables = {
        "OrtApi": ort.get_api(1),
        "OrtModelEditorApi": ort.GetModelEditorApi(),
        "OrtCompileApi": ort.GetCompileApi(),
    }
    tables |= {"OrtInteropApi": ort.GetInteropApi(), "OrtEpApi": ort.GetEpApi()}
    added_since_30 = {"OrtApi": 3, "OrtCompileApi": 3, "OrtEpApi": 4}
    for name, table in tables.items():
        assert all(items(table, len(SLOTS[name]) + added_since_30.get(name, 0)))
    assert ort.GetTrainingApi(30) is None
    assert ort.GetExperimentalFunction("NoSuchFunction") is None
    assert ort.GetBuildInfoString().startswith(ort.either("Ortolan", "ORT"))


def test_a_status_keeps_its_code_and_message(ort):
    status = ort.own("Status", ort.CreateStatus(11, "näh"))
    assert (ort.GetErrorCode(status), ort.GetErrorMessage(status)) == (11, "näh")
    ort.ReleaseStatus(None)


def test_the_environment_is_counted(ort):
    first, second = ort.CreateEnv(4, "a"), ort.CreateEnv(4, "b")
    assert first == second
    ort.ReleaseEnv(first)
    ort.env = ort.own("Env", second)
    ort.DisableTelemetryEvents(ort.env)
    if not ort.is_peer:
        ort.EnableTelemetryEvents(ort.env)
    ort.SetLanguageProjection(ort.env, 3)
    assert ort.run(ort.session(NEGATE), {"x": [1]}) == [-1]


@pytest.mark.parametrize("slot", ["logger", "logger and threads", "options"])
def test_logs_go_to_the_environments_function_from_its_level_on(ort, slot):
    seen = []
    log = Log(lambda state, level, _category, log_id, _where, _message: seen.append((state, level, log_id)))
    if slot == "logger":
        env = ort.CreateEnvWithCustomLogger(log, 7, 3, "mine")
    elif slot == "options":
        options = struct(
            version=c.c_uint32, level=c.c_int, id=c.c_char_p, log=Log, state=Pointer, threads=Pointer, config=Pointer
        )
        env = ort.CreateEnvWithOptions(options(24, 3, b"mine", log, 7))
    else:
        env = ort.CreateEnvWithCustomLoggerAndGlobalThreadPools(
            log, 7, 3, "mine", ort.own("ThreadingOptions", ort.CreateThreadingOptions())
        )
    ort.env = ort.own("Env", env)
    ort.session(NEGATE)
    assert seen == []
    ort.UpdateEnvWithCustomLogLevel(env, 1)
    options = ort.options()
    ort.SetSessionLogId(options, "session")
    ort.session(NEGATE, options)
    assert (7, 1, b"session") in seen
    ort.release_all()


def test_a_session_may_have_its_own_log(ort):
    seen = []
    options = ort.options()
    ort.SetUserLoggingFunction(options, Log(lambda state, level, *_: seen.append((state, level))), 9)
    ort.SetSessionLogSeverityLevel(options, 1)
    ort.SetSessionLogVerbosityLevel(options, 2)
    ort.session(NEGATE, options)
    assert (9, 1) in seen


def test_sessions_share_the_environments_threads(ort):
    threads = Threads()
    threading_options = ort.own("ThreadingOptions", ort.CreateThreadingOptions())
    ort.SetGlobalIntraOpNumThreads(threading_options, 3)
    ort.SetGlobalInterOpNumThreads(threading_options, 1)
    ort.SetGlobalSpinControl(threading_options, 0)
    ort.SetGlobalDenormalAsZero(threading_options)
    ort.SetGlobalCustomCreateThreadFn(threading_options, threads.create)
    ort.SetGlobalCustomJoinThreadFn(threading_options, threads.join)
    ort.SetGlobalCustomThreadCreationOptions(threading_options, 5)
    processor = min(os.sched_getaffinity(0))
    ort.SetGlobalIntraOpThreadAffinity(threading_options, f"{processor + 1};{processor + 1}-{processor + 1}")
    assert ort.code(ort.SetGlobalSpinControl, threading_options, 2) == INVALID_ARGUMENT
    assert ort.code(ort.SetGlobalIntraOpThreadAffinity, threading_options, "") == INVALID_ARGUMENT
    ort.env = ort.own("Env", ort.CreateEnvWithGlobalThreadPools(4, "test", threading_options))
    options = ort.options()
    ort.DisablePerSessionThreads(options)
    for _ in range(2):
        assert ort.run(ort.session(LARGE, options), {"x": np.full(300_000, 3, np.float32)}) == [9] * 300_000
    assert threads.states == [5, 5]
    while any(os.sched_getaffinity(thread.native_id) != {processor} for thread in threads.started):
        os.sched_yield()
    ort.release_all()
    assert sorted(threads.joined) == [1, 2]


def test_a_session_without_threads_needs_the_environments(ort):
    options = ort.options()
    ort.DisablePerSessionThreads(options)
    assert ort.code(ort.session, NEGATE, options) == FAIL


def test_a_session_makes_its_threads_the_applications_way(ort):
    threads = Threads()
    options = ort.options(3)
    ort.SessionOptionsSetCustomCreateThreadFn(options, threads.create)
    ort.SessionOptionsSetCustomThreadCreationOptions(options, 8)
    assert ort.code(ort.session, NEGATE, options) != OK
    ort.SessionOptionsSetCustomJoinThreadFn(options, threads.join)
    ort.session(NEGATE, options)
    assert threads.states == [8, 8]
    ort.release_all()
    assert sorted(threads.joined) == [1, 2]


@pytest.mark.parametrize("text", ["1", "1;2;1", "0;1", "1;x", "2-1;1"])
def test_affinities_must_fit_the_threads(ort, text):
    assert ort.code(ort.session, NEGATE, ort.options(3, intra_op_thread_affinities=text)) != OK


def test_thread_callbacks_are_not_built_in(ort):
    config = np.array([25, 0, 0, 0, 0, 0], np.int64)
    assert ort.code(ort.SetPerSessionThreadPoolCallbacks, ort.environment(), config) == NOT_IMPLEMENTED


def test_denormals_are_flushed_on_request(ours):
    x = np.full(300_000, 1e-20, np.float32)
    assert min(ours.run(ours.session(LARGE, ours.options(2)), {"x": x})) > 0
    flushed = np.array(ours.run(ours.session(LARGE, ours.options(2, set_denormal_as_zero="1")), {"x": x}))
    assert not flushed.any()
    assert (x * x).all()


def test_memory_is_described(ort):
    def described(info):
        ort.own("MemoryInfo", info)
        getters = ["Name", "Id", "Type", "MemType", "DeviceType", "DeviceMemType", "VendorId"]
        return [getattr(ort, f"MemoryInfoGet{getter}")(info) for getter in getters]

    assert described(ort.CreateCpuMemoryInfo(1, -1)) == ["Cpu", 0, 1, -1, 0, 0, 0]
    assert described(ort.CreateMemoryInfo("Cuda", 0, 2, 0)) == ["Cuda", 2, 0, 0, 1, 0, 0x10DE]
    assert described(ort.CreateMemoryInfo("CudaPinned", 0, 1, -1)) == ["CudaPinned", 1, 0, -1, 1, 5, 0x10DE]
    assert described(ort.CreateMemoryInfo_V2("any", 3, 77, 4, 5, 0, 0)) == ["any", 4, 0, -1, 3, 5, 77]
    assert ort.code(ort.CreateMemoryInfo, "Abacus", 0, 0, 0) == INVALID_ARGUMENT
    assert ort.CompareMemoryInfo(ort.cpu, ort.AllocatorGetInfo(ort.allocator)) == 0
    assert ort.CompareMemoryInfo(ort.cpu, ort.own("MemoryInfo", ort.CreateMemoryInfo("Cuda", 0, 0, 0))) == -1


def test_a_sessions_allocator_keeps_count(ort):
    session = ort.session(NEGATE)
    allocator = ort.own("Allocator", ort.CreateAllocator(session, ort.cpu))

    def in_use():
        return int(ort.pairs(ort.own("KeyValuePairs", ort.AllocatorGetStats(allocator)))["InUse"])

    before = in_use()
    memory = ort.AllocatorAlloc(allocator, 4096)
    c.memset(memory, 1, 4096)
    assert (memory % 64, in_use() - before) == (0, 4096)
    ort.AllocatorFree(allocator, memory)
    assert in_use() == before
    assert ort.pairs(ort.own("KeyValuePairs", ort.AllocatorGetStats(ort.allocator))) == {}
    assert (
        ort.code(ort.CreateAllocator, session, ort.own("MemoryInfo", ort.CreateMemoryInfo("Cuda", 0, 0, 0)))
        == INVALID_ARGUMENT
    )


def test_a_registered_allocator_gives_sessions_their_memory(ort):
    allocator, live = counting_allocator(ort)
    ort.RegisterAllocator(ort.environment(), allocator)
    assert ort.GetSharedAllocator(ort.env, ort.cpu) == c.addressof(allocator)
    assert ort.GetTensorData(ort.run_values(ort.session(NEGATE), {"x": [1]})[0]) not in live
    assert (
        ort.GetTensorData(ort.run_values(ort.session(NEGATE, ort.options(use_env_allocators="1")), {"x": [1]})[0])
        in live
    )
    ort.UnregisterAllocator(ort.env, ort.cpu)
    assert ort.code(ort.UnregisterAllocator, ort.env, ort.cpu) == INVALID_ARGUMENT
    ort.release_all()
    assert not live


@pytest.mark.parametrize("is_keyed", [False, True])
def test_an_arenas_limit_fails_a_run_and_leaves_the_session_usable(ort, is_keyed):
    arena = ort.own("MemoryInfo", ort.CreateCpuMemoryInfo(1, 0))
    if is_keyed:
        config = ort.own("ArenaCfg", ort.CreateArenaCfgV2(["max_mem", "arena_extend_strategy"], [2 << 20, 1], 2))
        ort.CreateAndRegisterAllocatorV2(ort.environment(), "CPUExecutionProvider", arena, config, None, None, 0)
    else:
        ort.CreateAndRegisterAllocator(
            ort.environment(), arena, ort.own("ArenaCfg", ort.CreateArenaCfg(2 << 20, -1, -1, -1))
        )
    session = ort.session(NEGATE, ort.options(use_env_allocators="1"))
    assert ort.code(ort.run, session, {"x": np.ones(1 << 20, np.float32)}) != OK
    assert ort.run(session, {"x": [1]}) == [-1]
    assert ort.code(ort.CreateArenaCfgV2, ["size"], [1], 1) == INVALID_ARGUMENT


def test_a_tensor_frees_its_memory_through_the_deleter(ort):
    allocator, live = counting_allocator(ort)
    memory = ort.AllocatorAlloc(allocator, 8)
    assert (
        ort.code(ort.CreateTensorWithDataAndDeleterAsOrtValue, allocator, memory, 8, [3], 1, FLOAT) == INVALID_ARGUMENT
    )
    value = ort.CreateTensorWithDataAndDeleterAsOrtValue(allocator, memory, 8, [2], 1, FLOAT)
    assert list(live) == [ort.GetTensorMutableData(value)]
    ort.ReleaseValue(value)
    assert not live


def test_key_value_lists_replace_and_remove(ort):
    pairs = ort.own("KeyValuePairs", ort.CreateKeyValuePairs())
    for key, value in [("a", "1"), ("b", "2"), ("a", "3"), ("", "4"), ("c", "")]:
        ort.AddKeyValuePair(pairs, key, value)
    ort.RemoveKeyValuePair(pairs, "b")
    assert ort.pairs(pairs) == {"a": "3", "c": ""}
    assert (ort.GetKeyValue(pairs, "a"), ort.GetKeyValue(pairs, "b")) == ("3", None)
