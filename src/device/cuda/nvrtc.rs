//! NVRTC, loaded at run time.
//!
//! cudarc binds it too, but cannot be given a path and panics when the library is missing.

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use libloading::Library;

use super::source::File;
use super::{Arch, Output, Version, nvrtc_search};
use crate::device::DeviceError;

type Program = *mut c_void;
type Strings = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;

const REMEDY: &str = "run `pip install --target DIR nvidia-cuda-nvrtc-cu12` and set \
                      WARPICK_NVRTC=DIR, or install the CUDA toolkit";

pub(crate) struct Nvrtc {
    pub path: PathBuf,
    pub version: Version,
    pub archs: Vec<Arch>,
    create: Create,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (GetSize, GetBytes),
    ptx: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
}

/// Loads a library for good: a compile may still be running in it when the program ends.
fn load(path: &Path) -> Result<&'static Library, libloading::Error> {
    // SAFETY: loading runs the library's initialisers. It is NVIDIA's, or the user's own choice.
    unsafe { Library::new(path) }.map(|library| &*Box::leak(Box::new(library)))
}

impl Nvrtc {
    /// Loads `given`, or else the first NVRTC found that `suits`, or else the first found.
    pub fn find(
        given: Option<&Path>,
        suits: impl Fn(&Nvrtc) -> bool,
    ) -> Result<Nvrtc, DeviceError> {
        let (mut unsuitable, mut failure) = (None, None);
        for path in nvrtc_search::candidates(given) {
            match Nvrtc::open(&path) {
                Ok(nvrtc) if suits(&nvrtc) => return Ok(nvrtc),
                Ok(nvrtc) => unsuitable = unsuitable.or(Some(nvrtc)),
                Err(error) if given.is_some() || path.is_absolute() => {
                    let cause = error.source().map_or(error.to_string(), ToString::to_string);
                    failure = failure.or(Some(format!("cannot be loaded ({cause})")));
                }
                Err(_) => {}
            }
        }
        unsuitable.ok_or_else(|| {
            let place = given.map_or(String::new(), |path| format!(" at {}", path.display()));
            let failure = failure.unwrap_or_else(|| "was not found".into());
            DeviceError::Unusable(format!(
                "NVRTC, NVIDIA's kernel compiler, {failure}{place}; {REMEDY}"
            ))
        })
    }

    fn open(path: &Path) -> Result<Nvrtc, libloading::Error> {
        // Opened by its path, NVRTC 13.0 does not find this library unless it is loaded already.
        if let Some(folder) = path.parent().filter(|folder| folder.is_dir()) {
            let folder = glob::Pattern::escape(&folder.to_string_lossy());
            let pattern =
                if cfg!(windows) { "nvrtc-builtins64_*" } else { "libnvrtc-builtins.so.*" };
            for builtins in
                glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten()
            {
                load(&builtins)?;
            }
        }
        let library = load(path)?;

        type GetInts = unsafe extern "C" fn(*mut c_int) -> c_int;
        type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: each symbol gets its type from nvrtc.h, the library is never unloaded, and
        // `archs` has the length that NVRTC asked for.
        unsafe {
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<GetVersion>("nvrtcVersion")?(&mut major, &mut minor);
            library.get::<GetInts>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut archs = vec![0; count as usize];
            library.get::<GetInts>("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            let archs = archs.into_iter().map(|number| Arch(number as u32));
            Ok(Nvrtc {
                path: path.into(),
                version: Version(major, minor),
                archs: archs.filter(|arch| *arch >= Arch::OLDEST).collect(),
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
            })
        }
    }

    /// Returns the code and the compiler's log, or on failure the log alone. PTX ends in a NUL.
    pub(super) fn compile(
        &self,
        (main, headers): &(File, Vec<File>),
        output: Output,
        options: &[&str],
    ) -> Result<(Vec<u8>, String), String> {
        let arch = format!("--gpu-architecture={output}");
        let main = CStrings::new([main.1.as_str(), &format!("kernels/{}", main.0)]);
        // So that profilers find a header's lines in `kernels/`, as they do the main file's.
        let texts: Vec<_> = headers
            .iter()
            .map(|(name, text)| format!("#line 1 \"kernels/{name}\"\n{text}"))
            .collect();
        let texts = CStrings::new(texts.iter().map(String::as_str));
        let names = CStrings::new(headers.iter().map(|header| header.0));
        let options = CStrings::new(options.iter().copied().chain([arch.as_str()]));

        // SAFETY: the strings end in NUL and outlive the calls, the counts are those of the
        // arrays, each buffer has the size that NVRTC gave, and `program` is destroyed once.
        unsafe {
            let mut program = null_mut();
            let [text, name] = [main.pointers[0], main.pointers[1]];
            let (count, texts, names) = (texts.count(), texts.array(), names.array());
            if (self.create)(&mut program, text, name, count, texts, names) != 0 {
                return Err("NVRTC could not create a program".into());
            }
            let status = (self.compile)(program, options.count(), options.array());
            let fetch = |(get_size, get_bytes): (GetSize, GetBytes)| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    get_bytes(program, bytes.as_mut_ptr());
                }
                bytes
            };
            let log = String::from_utf8_lossy(&fetch(self.log)).trim_end_matches('\0').to_owned();
            let code = fetch(if matches!(output, Output::Ptx(_)) { self.ptx } else { self.cubin });
            (self.destroy)(&mut program);
            if status == 0 { Ok((code, log)) } else { Err(format!("error {status}: {log}")) }
        }
    }
}

/// Strings as C takes them.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(strings: impl IntoIterator<Item = &'a str>) -> CStrings {
        let convert = |text| CString::new(text).expect("our sources and options hold no NUL");
        let owned: Vec<_> = strings.into_iter().map(convert).collect();
        CStrings { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }

    fn array(&self) -> Strings {
        self.pointers.as_ptr()
    }
}
