fn main() {
    // CUPTI, NVTX and a thread of its own keep pointers into the library, also after a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
