//! Has the driver compile PTX to machine code, on a thread other than the card's.
//!
//! Left to itself, the driver does that while it loads a kernel, and the card waits.

use std::ffi::{c_char, c_uint, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUjitInputType, CUlinkState, CUresult};

use super::context::PrimaryContext;

// The types of cuda.h. cudarc binds these too, but panics if the driver lacks one.
type Options = *mut c_void;
type Create = unsafe extern "C" fn(c_uint, Options, Options, *mut CUlinkState) -> CUresult;
type AddData = unsafe extern "C" fn(
    CUlinkState,
    CUjitInputType,
    *const u8,
    usize,
    *const c_char,
    c_uint,
    Options,
    Options,
) -> CUresult;
type Complete = unsafe extern "C" fn(CUlinkState, *mut *const u8, *mut usize) -> CUresult;
type Destroy = unsafe extern "C" fn(CUlinkState) -> CUresult;

/// Machine code for the context's card. With `None`, loading the PTX will tell what is wrong.
pub(super) fn compile(context: &PrimaryContext, ptx: &[u8]) -> Option<Vec<u8>> {
    context.make_current().ok()?;
    // SAFETY: a context proves that the driver is loaded, and each symbol gets its type from
    // cuda.h. The code belongs to `state`, and is copied before that is destroyed.
    unsafe {
        let driver = sys::culib();
        let create = driver.get::<Create>("cuLinkCreate_v2").ok()?;
        let add_data = driver.get::<AddData>("cuLinkAddData_v2").ok()?;
        let complete = driver.get::<Complete>("cuLinkComplete").ok()?;
        let destroy = driver.get::<Destroy>("cuLinkDestroy").ok()?;

        let mut state = null_mut();
        create(0, null_mut(), null_mut(), &mut state).result().ok()?;
        let kind = CUjitInputType::CU_JIT_INPUT_PTX;
        let name = c"kernel".as_ptr();
        let added = add_data(state, kind, ptx.as_ptr(), ptx.len(), name, 0, null_mut(), null_mut());
        let mut code = std::ptr::null();
        let mut size = 0;
        let linked = added.result().and_then(|()| complete(state, &mut code, &mut size).result());
        let cubin = linked.ok().map(|()| std::slice::from_raw_parts(code, size).to_vec());
        destroy(state);
        cubin
    }
}
