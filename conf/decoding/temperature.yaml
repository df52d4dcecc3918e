name: temperature
temperature: 0.8
no_repeat: 0
