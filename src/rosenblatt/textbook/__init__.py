"""The perceptron learning algorithm in exact arithmetic, with a trace of every update."""
