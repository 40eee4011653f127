fn main() {
    // Threads that have made samples call back into the library as they end, also after a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
