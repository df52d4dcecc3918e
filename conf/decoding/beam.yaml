name: beam
beams: 5
length_penalty: 1.0
no_repeat: 0
