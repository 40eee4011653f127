//! What Remotery derives from a name. Matching it makes our bytes comparable with its own.

const MAX_HASHED_BYTES: usize = 256;

pub fn name_hash(name: &[u8]) -> u32 {
    let mut hashed = &name[..name.len().min(MAX_HASHED_BYTES)];
    // Reading a slice cannot fail.
    murmur3::murmur3_32(&mut hashed, 0).unwrap_or_default()
}

/// A pastel of the hue that the hash picks.
pub fn colour(hash: u32) -> [u8; 3] {
    let hue = f64::from(hash) / f64::from(u32::MAX);
    [0.0, 4.0, 2.0].map(|phase| {
        let x = (((6.0 * hue + phase) % 6.0 - 3.0).abs() - 1.0).clamp(0.0, 1.0);
        ((0.4 * (x * x * (3.0 - 2.0 * x)) + 0.6) * 255.0) as u8
    })
}

/// Builds a record's unique id from its parent's.
pub fn mix(id: u32, value: u32) -> u32 {
    id ^ value.wrapping_add(0x9e37_79b9).wrapping_add(id << 6).wrapping_add(id >> 2)
}
