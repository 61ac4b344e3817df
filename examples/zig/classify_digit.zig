//! Classifies a drawn digit through the C ABI, with declarations that Zig translates from our header.
//!
//!     zig translate-c -lc include/ortolan/abi.h > abi.zig
//!     zig build-exe classify_digit.zig -lc -L build/lib -lonnxruntime
const std = @import("std");
const ort = @import("abi.zig");

fn check(api: *const ort.OrtApi, status: ?*ort.OrtStatus) !void {
    if (status == null) return;
    defer api.ReleaseStatus.?(status);
    std.debug.print("{s}\n", .{api.GetErrorMessage.?(status)});
    return error.Refused;
}

fn classify(api: *const ort.OrtApi, path: [*:0]const u8, pixels: *[64]f32) !usize {
    var env: ?*ort.OrtEnv = null;
    try check(api, api.CreateEnv.?(ort.ORT_LOGGING_LEVEL_WARNING, "zig", &env));
    defer api.ReleaseEnv.?(env);
    var session: ?*ort.OrtSession = null;
    try check(api, api.CreateSession.?(env, path, null, &session));
    defer api.ReleaseSession.?(session);

    var cpu: ?*ort.OrtMemoryInfo = null;
    try check(api, api.CreateCpuMemoryInfo.?(ort.OrtDeviceAllocator, ort.OrtMemTypeDefault, &cpu));
    defer api.ReleaseMemoryInfo.?(cpu);
    const shape = [_]i64{ 1, 1, 8, 8 };
    const float = ort.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    var image: ?*ort.OrtValue = null;
    try check(api, api.CreateTensorWithDataAsOrtValue.?(cpu, pixels, @sizeOf([64]f32), &shape, shape.len, float, &image));
    defer api.ReleaseValue.?(image);

    const input: [*c]const u8 = "image";
    const output: [*c]const u8 = "probabilities";
    var result: ?*ort.OrtValue = null;
    try check(api, api.Run.?(session, null, &input, &image, 1, &output, 1, &result));
    defer api.ReleaseValue.?(result);
    var data: ?*anyopaque = null;
    try check(api, api.GetTensorMutableData.?(result, &data));
    const probabilities: *const [10]f32 = @ptrCast(@alignCast(data));
    return std.mem.findMax(f32, probabilities);
}

extern fn printf(format: [*:0]const u8, ...) c_int;

pub export fn main(count: c_int, words: [*]const [*:0]const u8) c_int {
    if (count != 2) return 2;
    var stroke: [64]f32 = undefined;
    for (&stroke, 0..) |*pixel, i| pixel.* = if (i % 8 == 3 or i % 8 == 4) 1 else 0;
    const api: *const ort.OrtApi = ort.OrtGetApiBase().*.GetApi.?(16);
    const digit = classify(api, words[1], &stroke) catch return 1;
    _ = printf("%s sees a %zu\n", api.GetBuildInfoString.?(), digit);
    return 0;
}
