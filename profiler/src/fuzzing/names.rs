//! Symbols, and all that views work out from a function's name.

use super::Target;
use crate::binary::symbols::{demangle, demangle_type};
use crate::model::Profile;
use crate::query::{Query, abbreviated, short_name};

pub const NAMES: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    let raw = String::from_utf8_lossy(input);
    let (name, _) = (demangle(&raw), demangle_type(&raw));
    assert!(abbreviated(&name, 40).chars().count() <= 40);
    // Labels tell apart the functions whose short names are alike.
    let mut profile = Profile::default();
    let frames = [name.clone(), short_name(&name), format!("a::{name}")];
    let frames = frames.map(|it| profile.generated_frame(&it));
    let stack = profile.intern_stack(frames);
    let mut query = Query::new(&profile);
    query.functions_of(stack).into_iter().for_each(|it| _ = query.unique_label(it));
    name != raw
}

fn seeds() -> Vec<Vec<u8>> {
    let symbols = [
        "_ZN3app5TableISt4pairIiNSt6vectorIcSaIcEEEEE4findERKS4_.cold",
        "_ZZN3app3runEvENKUlT_E_clIiEEDaS0_",
        "_ZN3appltIiEEbRKNS_3KeyIT_EES5_",
        "_ZN48_$LT$app..Table$LT$T$GT$$u20$as$u20$app..Row$GT$4find17h0123456789abcdefE",
        "_RNCINvMs_NtCs1234_3app5tableINtB7_5TablemE4findReE0B9_",
        "memcpy@@GLIBC_2.14",
    ];
    symbols.map(Into::into).into()
}
