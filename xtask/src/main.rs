mod ebpf;
mod shell;
mod tools;
fn main() -> anyhow::Result<()> {
    ebpf::update_committed_object()
}
