// Package streams tests what holds across streams and packages: that work on one
// piece of memory keeps its order, that waiting delays nobody else, that memory
// comes back, and that other code's captures survive. Most scenarios run twice,
// on the stand-in driver for the order and on a GPU for the values.
package streams
