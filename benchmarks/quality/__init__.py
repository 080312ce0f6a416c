"""How far the engine's predictions are from those of transformers in float32."""
