//! Classifies a drawn digit through the C ABI, without any crate.
//!
//!     rustc classify_digit.rs -L build/lib && ./classify_digit examples/digits/model.onnx
use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

type Handle = *mut c_void;

#[repr(C)]
struct ApiBase {
    get_api: extern "C" fn(u32) -> *const *const c_void,
}

#[link(name = "onnxruntime")]
extern "C" {
    fn OrtGetApiBase() -> *const ApiBase;
}

// Places in the table, from include/ortolan/abi_slots.def.
const GET_ERROR_MESSAGE: usize = 2;
const CREATE_ENV: usize = 3;
const CREATE_SESSION: usize = 7;
const RUN: usize = 9;
const CREATE_TENSOR_WITH_DATA: usize = 49;
const GET_TENSOR_DATA: usize = 51;
const CREATE_CPU_MEMORY_INFO: usize = 69;
const RELEASE_ENV: usize = 92;
const RELEASE_STATUS: usize = 93;
const RELEASE_MEMORY_INFO: usize = 94;
const RELEASE_SESSION: usize = 95;
const RELEASE_VALUE: usize = 96;
const GET_BUILD_INFO: usize = 254;

const WARNING: i32 = 2;
const FLOAT: i32 = 1;

/// Calls a slot, whose parameters have the types of the arguments.
macro_rules! call {
    ($slot:expr $(, $argument:expr => $kind:ty)*; $result:ty) => {{
        let table = ((*OrtGetApiBase()).get_api)(16);
        let function: extern "C" fn($($kind),*) -> $result = std::mem::transmute(*table.add($slot));
        function($($argument),*)
    }};
}

/// A handle and the slot that releases it.
struct Owned(Handle, usize);

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { call!(self.1, self.0 => Handle; ()) }
    }
}

unsafe fn text(characters: *const c_char) -> String {
    CStr::from_ptr(characters).to_string_lossy().into_owned()
}

unsafe fn check(status: Handle) -> Result<(), String> {
    if status.is_null() {
        return Ok(());
    }
    let owned = Owned(status, RELEASE_STATUS);
    Err(text(call!(GET_ERROR_MESSAGE, owned.0 => Handle; *const c_char)))
}

unsafe fn create(release: usize, make: impl FnOnce(*mut Handle) -> Handle) -> Result<Owned, String> {
    let mut handle = null_mut();
    check(make(&mut handle))?;
    Ok(Owned(handle, release))
}

unsafe fn classify(path: &CStr, pixels: &[f32; 64]) -> Result<usize, String> {
    let env = create(RELEASE_ENV, |out| {
        call!(CREATE_ENV, WARNING => i32, b"rust\0".as_ptr() => *const u8, out => *mut Handle; Handle)
    })?;
    let session = create(RELEASE_SESSION, |out| {
        call!(CREATE_SESSION, env.0 => Handle, path.as_ptr() => *const c_char, null() => *const c_void,
              out => *mut Handle; Handle)
    })?;
    let cpu = create(RELEASE_MEMORY_INFO, |out| {
        call!(CREATE_CPU_MEMORY_INFO, 0 => i32, 0 => i32, out => *mut Handle; Handle)
    })?;
    let shape: [i64; 4] = [1, 1, 8, 8];
    let image = create(RELEASE_VALUE, |out| {
        call!(CREATE_TENSOR_WITH_DATA, cpu.0 => Handle, pixels.as_ptr() => *const f32, 4 * pixels.len() => usize,
              shape.as_ptr() => *const i64, shape.len() => usize, FLOAT => i32, out => *mut Handle; Handle)
    })?;
    let (input, output) = (b"image\0".as_ptr(), b"probabilities\0".as_ptr());
    let result = create(RELEASE_VALUE, |out| {
        call!(RUN, session.0 => Handle, null() => *const c_void, &input => &*const u8, &image.0 => &Handle, 1 => usize,
              &output => &*const u8, 1 => usize, out => *mut Handle; Handle)
    })?;
    let mut data: *const [f32; 10] = null();
    check(call!(GET_TENSOR_DATA, result.0 => Handle, &mut data => *mut *const [f32; 10]; Handle))?;
    Ok((0..10).max_by(|&a, &b| (*data)[a].total_cmp(&(*data)[b])).unwrap())
}

fn main() -> Result<(), String> {
    let path = CString::new(std::env::args().nth(1).ok_or("usage: classify_digit MODEL")?).unwrap();
    let stroke = std::array::from_fn(|i| if i % 8 == 3 || i % 8 == 4 { 1.0 } else { 0.0 });
    unsafe {
        let digit = classify(&path, &stroke)?;
        println!("{} sees a {}", text(call!(GET_BUILD_INFO; *const c_char)), digit);
    }
    Ok(())
}
