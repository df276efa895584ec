fn main() {
    // Relocating the libraries' large tables takes a fifth of a small run. The command is loaded at a fixed address
    // instead; its heap, stacks and shared libraries are still placed at random.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
