// Package option reads the options structs of the public packages.
package option

// OrZero returns *options, or the defaults for nil.
func OrZero[T any](options *T) (value T) {
	if options != nil {
		value = *options
	}
	return value
}
