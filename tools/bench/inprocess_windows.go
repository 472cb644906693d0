package main

import "errors"

func (*fixture) sampleInC(int) (sample, error) {
	return sample{}, errors.New("the C worker is not written for Windows")
}
