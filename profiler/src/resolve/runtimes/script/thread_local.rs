//! Works out where a thread-local variable is from the code of a function that reads it first thing.
//! Its own symbol may be hidden.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use profiler_common::walkers::thread_local::{ThreadLocal, model};

use crate::resolve::runtimes::exports::Exports;

/// Where the stack protector keeps its value.
const CANARY: i32 = 0x28;

pub fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|it| it == OpKind::Memory) && instruction.mnemonic() != Mnemonic::Nop
}

/// The offset at which an instruction reaches into an object, unless that is on the stack or a global.
pub fn field_offset(instruction: &Instruction) -> Option<i32> {
    let is_object =
        !matches!(instruction.memory_base(), Register::RSP | Register::RBP | Register::RIP);
    (is_object && has_memory_operand(instruction))
        .then(|| instruction.memory_displacement32() as i32)
}

/// Its address is the file's, and has yet to be shifted.
pub fn first_read_by(file: Exports, function: u64) -> Option<ThreadLocal> {
    let of_module = if file.0.needs_versions { model::GLIBC_MODULE } else { model::MUSL_MODULE };
    // The last entry of the global offset table that was named, and the way that the code has taken.
    let (mut entry, mut taken) = (None, None);
    for instruction in file.instructions(function).take_while(|it| it.mnemonic() != Mnemonic::Ret) {
        let offset = field_offset(&instruction);
        if let (Some((model, address)), Some(offset)) = (taken, offset) {
            return Some(ThreadLocal { address, offset, model });
        } else if instruction.mnemonic() == Mnemonic::Call {
            // A descriptor is a function and its argument, and the call goes through that.
            let is_descriptor = instruction.memory_base() == Register::RAX;
            taken = Some(if is_descriptor {
                (model::RELOCATED, entry? + 8)
            } else {
                (of_module, entry?)
            });
        } else if instruction.is_ip_rel_memory_operand() {
            entry = Some(instruction.ip_rel_memory_address());
        } else if instruction.memory_segment() == Register::FS {
            match (instruction.memory_base(), offset?) {
                (Register::None, CANARY) => {}
                (Register::None, 0) => taken = Some((model::FIXED, 0)),
                (Register::None, offset) => {
                    return Some(ThreadLocal { address: 0, offset, model: model::FIXED });
                }
                (_, offset) => {
                    return Some(ThreadLocal { address: entry?, offset, model: model::RELOCATED });
                }
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::binary::elf::Image;
    use crate::model::Pid;
    use crate::resolve::host::{Host, Live};
    use crate::resolve::runtimes::target::Target;

    const LIBRARY: &str =
        "__attribute__((visibility(\"hidden\"))) __thread long *before, *current, *after;
        long get(void) { return current[6]; }
        void set(long *to) { before = after = 0; current = to; }";
    const MAIN: &str = "#include <pthread.h>\n#include <stdio.h>
        long get(void); void set(long *); pthread_key_t key;
        void *run(void *unused) {
            set((long *)1234); pthread_setspecific(key, (void *)5678);
            printf(\"%lu %lu %lu\\n\", (long)pthread_self(), (long)get, (long)&key); fflush(stdout);
            return (void *)(long)getchar();
        }
        int main(void) {
            pthread_t thread; pthread_key_create(&key, 0); pthread_key_create(&key, 0);
            pthread_create(&thread, 0, run, 0); return pthread_join(thread, 0);
        }";

    #[test]
    fn a_variable_is_found_however_it_was_compiled_and_a_key_in_either_c_library() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("lib.c"), LIBRARY).unwrap();
        fs::write(folder.path().join("main.c"), MAIN).unwrap();
        let shared = |compiler, flags| {
            let library = format!("{compiler} -O2 -shared -fPIC {flags} lib.c -o lib.so");
            (format!("{library}; {compiler} main.c ./lib.so -o main"), "lib.so")
        };
        for (build, file) in [
            shared("gcc", "-fstack-protector-all -fno-omit-frame-pointer"),
            shared("gcc", "-fno-plt -Dhidden=default -Dvisibility=deprecated -w"),
            shared("gcc", "-mtls-dialect=gnu2"),
            shared("gcc", "-ftls-model=initial-exec"),
            shared("musl-gcc", ""),
            ("gcc -O2 -rdynamic main.c lib.c -o main".into(), "main"),
            ("gcc -O2 -rdynamic -fPIC main.c lib.c -o main".into(), "main"),
        ] {
            let mut shell = Command::new("sh");
            shell.args(["-ec", &format!("{build}; exec ./main")]).current_dir(&folder);
            let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let line =
                BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let numbers = Vec::from_iter(line.split(' ').map(|it| it.parse::<u64>().unwrap()));
            let [thread, mapped, key] = numbers[..] else { panic!("{line}") };

            let image = Image::parse(&File::open(folder.path().join(file)).unwrap()).unwrap();
            let function = Exports(&image).address("get").unwrap();
            let mut variable = first_read_by(Exports(&image), function).expect(&build);
            variable.address += mapped - function;
            let target = Target::new(Live.memory(Pid(child.id())).unwrap());
            assert_eq!(variable.read(thread, &mut &target), 1234, "{build}");
            let model = if build.contains("musl") { model::MUSL_KEY } else { model::GLIBC_KEY };
            assert_eq!(
                ThreadLocal { address: key, offset: 0, model }.read(thread, &mut &target),
                5678
            );
            child.wait().unwrap();
        }
    }
}
