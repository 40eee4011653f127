//! Times ten clears of a surface with OpenGL's timestamp queries.
//!
//! ```sh
//! cargo build --release -p rprof-marks --features opengl --example opengl_spans
//! rprof record --sudo -- target/release/examples/opengl_spans
//! ```

#![expect(unsafe_code, reason = "calls EGL and OpenGL")]

use std::ffi::c_void;
use std::ptr::null;

type Handle = *const c_void;

const SURFACELESS: u32 = 0x31DD;
const OPENGL: u32 = 0x30A2;
const COLOUR: u32 = 0x4000;

fn main() -> Result<(), libloading::Error> {
    // SAFETY: the types are those of `egl.h` and `gl.h`, and null is allowed wherever it is passed.
    unsafe {
        let (egl, gl) =
            (libloading::Library::new("libEGL.so.1")?, libloading::Library::new("libOpenGL.so.0")?);
        let get_display =
            egl.get::<extern "C" fn(u32, Handle, Handle) -> Handle>(b"eglGetPlatformDisplay")?;
        let initialize =
            egl.get::<extern "C" fn(Handle, Handle, Handle) -> u32>(b"eglInitialize")?;
        let create = egl
            .get::<extern "C" fn(Handle, Handle, Handle, Handle) -> Handle>(b"eglCreateContext")?;
        let make_current =
            egl.get::<extern "C" fn(Handle, Handle, Handle, Handle) -> u32>(b"eglMakeCurrent")?;
        let clear = gl.get::<extern "C" fn(u32)>(b"glClear")?;

        let display = get_display(SURFACELESS, null(), null());
        initialize(display, null(), null());
        egl.get::<extern "C" fn(u32) -> u32>(b"eglBindAPI")?(OPENGL);
        make_current(display, null(), null(), create(display, null(), null(), null()));
        for _ in 0..10 {
            let _on_the_gpu = rprof_marks::opengl::span("clear");
            clear(COLOUR);
        }
        rprof_marks::opengl::unbind();
        // Drivers do not take well to being unloaded.
        std::mem::forget((egl, gl));
    }
    Ok(())
}
