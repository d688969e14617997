"""The paper's six blocks and the retina, as functions of tensors."""
