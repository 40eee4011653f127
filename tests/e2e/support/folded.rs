use std::path::Path;

/// Folded stacks, read without rprof's own code.
pub struct Folded {
    pub stacks: Vec<Stack>,
}

pub struct Stack {
    /// The process first.
    pub frames: Vec<String>,
    pub count: u64,
}

impl Stack {
    pub fn has(&self, frame: &str) -> bool {
        self.frames.iter().any(|it| it == frame)
    }

    pub fn has_part(&self, text: &str) -> bool {
        self.frames.iter().any(|it| it.contains(text))
    }

    /// These frames follow one another, with nothing in between.
    pub fn has_chain(&self, chain: &[&str]) -> bool {
        self.frames.windows(chain.len()).any(|window| window == chain)
    }

    /// It reaches the C library's start of a program or thread, and says that it is not cut.
    pub fn is_whole(&self) -> bool {
        // The names of these functions need libc6-dbg, which `cargo xtask test` installs.
        let starts = self.has("__libc_start_call_main") || self.has("start_thread");
        starts && !self.has_part("[truncated")
    }
}

impl Folded {
    pub fn read(path: &Path) -> Self {
        Self::parse(&std::fs::read_to_string(path).unwrap())
    }

    pub fn parse(text: &str) -> Self {
        let stack = |line: &str| {
            let (frames, count) = line.rsplit_once(' ').unwrap();
            Stack {
                frames: frames.split(';').map(String::from).collect(),
                count: count.parse().unwrap(),
            }
        };
        Self { stacks: text.lines().map(stack).collect() }
    }

    pub fn total(&self) -> u64 {
        self.count(|_| true)
    }

    pub fn count(&self, wanted: impl Fn(&Stack) -> bool) -> u64 {
        self.stacks.iter().filter(|stack| wanted(stack)).map(|stack| stack.count).sum()
    }

    #[track_caller]
    pub fn assert_share(&self, at_least: f64, wanted: impl Fn(&Stack) -> bool) {
        let (count, total) = (self.count(&wanted), self.total());
        let mut others: Vec<&Stack> = self.stacks.iter().filter(|stack| !wanted(stack)).collect();
        others.sort_by_key(|stack| std::cmp::Reverse(stack.count));
        // Each frame is cut and none is left out, since the fault may be in any.
        let show = |Stack { frames, count }: &&Stack| {
            let frames = frames.chunk_by(PartialEq::eq).map(|run| match run.len() {
                1 => format!("{:.60};", run[0]),
                times => format!("{:.60} × {times};", run[0]),
            });
            format!("\n{count} {}", String::from_iter(frames))
        };
        assert!(
            total > 0 && count as f64 >= at_least * total as f64,
            "{count} of {total} samples match, not {at_least}. The others:{}",
            others.iter().take(10).map(show).collect::<String>()
        );
    }

    /// At least 99% of the samples are whole and show `chain`.
    #[track_caller]
    pub fn assert_chain(&self, chain: &[&str]) {
        self.assert_share(0.99, |stack| stack.is_whole() && stack.has_chain(chain));
    }
}
