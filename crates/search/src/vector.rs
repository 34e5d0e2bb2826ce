//! Embedding vectors and their 8-bit quantization.

pub const DIMENSIONS: usize = 256;
/// Scales the components of an approximately unit-length vector to the range of `i8`.
const QUANTIZATION_SCALE: f32 = 300.0;

/// A vector quantized to one signed byte per component.
pub type QuantizedVector = [u8; DIMENSIONS];

#[derive(Clone)]
pub struct Vector(pub [f32; DIMENSIONS]);

impl Vector {
    pub const ZERO: Self = Self([0.0; DIMENSIONS]);

    pub fn add_scaled(&mut self, other: &Self, weight: f32) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, component)| *sum += component * weight);
    }

    /// Returns the Euclidean norm, but at least `f32::EPSILON`, so that it is safe to divide by.
    pub fn norm(&self) -> f32 {
        self.0.iter().map(|component| component * component).sum::<f32>().sqrt().max(f32::EPSILON)
    }

    pub fn normalize(&self) -> Self {
        let norm = self.norm();
        Self(self.0.map(|component| component / norm))
    }

    pub fn quantize(&self) -> QuantizedVector {
        self.0.map(|component| ((component * QUANTIZATION_SCALE).round() as i8).cast_unsigned())
    }
}

/// Returns the dot product. Integer addition is associative, which lets the compiler use SIMD.
pub fn compute_similarity(a: &QuantizedVector, b: &QuantizedVector) -> f32 {
    let products = a.iter().zip(b).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
    products.sum::<i32>() as f32 / (QUANTIZATION_SCALE * QUANTIZATION_SCALE)
}
