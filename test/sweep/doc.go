// Package sweep puts the functions of the compute packages through the same trials:
// a failure at each driver call, and arguments that are nil, zero, closed or closing.
// Package collective has its own, beside its stand-in for NCCL.
package sweep
