fn main() {
    // Otherwise it would bring the system's libgcc_s into a program that needs a newer one, or none.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
}
