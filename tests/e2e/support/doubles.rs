//! Stand-ins for NVIDIA's libraries, which `LD_LIBRARY_PATH=.` finds.

use super::{Finished, Workspace, built, repository, tool};

fn cuda_headers() -> String {
    format!("-isystem{}", tool("RPROF_TEST_CUDA_INCLUDE"))
}

impl Workspace {
    pub fn compile_double(&self, source: &str, library: &str, flags: &[&str]) {
        let mut gcc =
            self.command(&["gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library]);
        gcc.arg(cuda_headers()).arg(repository("tests/doubles").join(source)).args(flags);
        Finished::run(&mut gcc).succeeded();
    }

    pub fn add_nvml(&self) {
        self.compile_double("nvml.c", "libnvidia-ml.so.1", &[]);
    }

    pub fn add_cupti(&self, define: &str) {
        self.compile_double(
            "cupti.c",
            "libcupti.so.13",
            &[define, "-Wl,-soname,libcupti.so.13", "-L.", "-l:libcuda.so.1"],
        );
    }

    pub fn with_cuda() -> Self {
        let work = Self::new();
        built("librprof_cuda.so");
        work.compile_double("cuda_driver.c", "libcuda.so.1", &[]);
        work.add_cupti("-DCURRENT");
        work
    }

    pub fn compile_for_cuda(&self, source: &str, flags: &[&str]) {
        let driver = self.path("libcuda.so.1").exists().then_some(["-L.", "-l:libcuda.so.1"]);
        let headers = cuda_headers();
        let flags = [&[&*headers], flags].concat().into_iter().chain(driver.into_iter().flatten());
        self.compile_as(source, source.split('.').next().unwrap(), &Vec::from_iter(flags));
    }
}
