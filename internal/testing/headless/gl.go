package headless

import "unsafe"

// The targets of images.
const (
	Texture2D        = 0x0DE1
	Texture3D        = 0x806F
	TextureRectangle = 0x84F5
	TextureCubeMap   = 0x8513
	Texture2DArray   = 0x8C1A
	Renderbuffer     = 0x8D41
)

const (
	glUnpackAlignment  = 0x0CF5
	glPackAlignment    = 0x0D05
	glUnsignedByte     = 0x1401
	glFloat            = 0x1406
	glRed              = 0x1903
	glRGBA             = 0x1908
	glRenderer         = 0x1F01
	glNearest          = 0x2600
	glColorBufferBit   = 0x4000
	glRGBA8            = 0x8058
	glR32F             = 0x822E
	glArrayBuffer      = 0x8892
	glDynamicDraw      = 0x88E8
	glReadFramebuffer  = 0x8CA8
	glDrawFramebuffer  = 0x8CA9
	glColorAttachment0 = 0x8CE0
)

// Format is how an image's pixels are stored.
type Format struct {
	internal, channels, scalar uintptr
	size                       int
}

// The formats.
var (
	RGBA8 = Format{glRGBA8, glRGBA, glUnsignedByte, 4}
	R32F  = Format{glR32F, glRed, glFloat, 4}
)

// Image describes a texture or a renderbuffer.
type Image struct {
	Target        uint32
	Format        Format
	Width, Height int
	Depth         int // counts the layers of an array texture, and is 6 for a cube map
	Levels        int // the default is 1
	Name          uint32
}

// extents returns those of one level.
func (i Image) extents(level int) (width, height, depth uintptr) {
	planes := i.Depth
	if i.Target == Texture3D {
		planes >>= level
	}
	return uintptr(max(i.Width>>level, 1)), uintptr(max(i.Height>>level, 1)), uintptr(max(planes, 1))
}

// Size returns the number of bytes in a level.
func (i Image) Size(level int) int {
	width, height, depth := i.extents(level)
	return int(width*height*depth) * i.Format.size
}

// Renderer returns OpenGL's name for the device.
func (c *Context) Renderer() string { return text(c.gl("glGetString", glRenderer)) }

// bindNew makes an object with the function generate, and binds it with bind.
func (c *Context) bindNew(generate, bind string, target uintptr) (name uint32) {
	c.gl(generate, 1, uintptr(unsafe.Pointer(&name)))
	c.gl(bind, target, uintptr(name))
	return name
}

// NewBuffer returns the name of a buffer object with a copy of data.
func (c *Context) NewBuffer(data []byte) uint32 {
	name := c.bindNew("glGenBuffers", "glBindBuffer", glArrayBuffer)
	c.gl("glBufferData", glArrayBuffer, uintptr(len(data)), uintptr(unsafe.Pointer(unsafe.SliceData(data))), glDynamicDraw)
	c.gl("glBindBuffer", glArrayBuffer, 0)
	return name
}

// WriteBuffer copies data to the start of a buffer object.
func (c *Context) WriteBuffer(name uint32, data []byte) {
	c.gl("glNamedBufferSubData", uintptr(name), 0, uintptr(len(data)), uintptr(unsafe.Pointer(unsafe.SliceData(data))))
}

// ReadBuffer fills data from the start of a buffer object.
func (c *Context) ReadBuffer(name uint32, data []byte) {
	c.gl("glGetNamedBufferSubData", uintptr(name), 0, uintptr(len(data)), uintptr(unsafe.Pointer(unsafe.SliceData(data))))
}

// NewImage makes an uninitialised image, and returns i with its Name set.
func (c *Context) NewImage(i Image) Image {
	target, levels := uintptr(i.Target), uintptr(max(i.Levels, 1))
	width, height, depth := i.extents(0)
	if i.Target == Renderbuffer {
		i.Name = c.bindNew("glGenRenderbuffers", "glBindRenderbuffer", target)
		c.gl("glRenderbufferStorage", target, i.Format.internal, width, height)
		c.gl("glBindRenderbuffer", target, 0)
		return i
	}
	i.Name = c.bindNew("glGenTextures", "glBindTexture", target)
	if i.Target == Texture3D || i.Target == Texture2DArray {
		c.gl("glTexStorage3D", target, levels, i.Format.internal, width, height, depth)
	} else {
		c.gl("glTexStorage2D", target, levels, i.Format.internal, width, height)
	}
	c.gl("glBindTexture", target, 0)
	return i
}

// WriteImage copies data, which has the level's Size, to a level of a texture.
func (c *Context) WriteImage(i Image, level int, data []byte) {
	width, height, depth := i.extents(level)
	pixels := unsafe.Pointer(&data[:i.Size(level):len(data)][0])
	if i.Depth > 0 {
		c.gl("glTextureSubImage3D", uintptr(i.Name), uintptr(level), 0, 0, 0, width, height, depth, i.Format.channels, i.Format.scalar, uintptr(pixels))
	} else {
		c.gl("glTextureSubImage2D", uintptr(i.Name), uintptr(level), 0, 0, width, height, i.Format.channels, i.Format.scalar, uintptr(pixels))
	}
}

// ReadImage returns the pixels of a level, starting with the bottom row.
func (c *Context) ReadImage(i Image, level int) []byte {
	data := make([]byte, i.Size(level))
	if i.Target == Renderbuffer {
		defer c.attach(glReadFramebuffer, i)()
		c.gl("glReadPixels", 0, 0, uintptr(i.Width), uintptr(i.Height), i.Format.channels, i.Format.scalar, uintptr(unsafe.Pointer(&data[0])))
	} else {
		c.gl("glGetTextureImage", uintptr(i.Name), uintptr(level), i.Format.channels, i.Format.scalar, uintptr(len(data)), uintptr(unsafe.Pointer(&data[0])))
	}
	return data
}

// Blit draws one image of two dimensions over the whole of another.
func (c *Context) Blit(dst, src Image) {
	defer c.attach(glReadFramebuffer, src)()
	defer c.attach(glDrawFramebuffer, dst)()
	c.gl("glBlitFramebuffer", 0, 0, uintptr(src.Width), uintptr(src.Height), 0, 0, uintptr(dst.Width), uintptr(dst.Height), glColorBufferBit, glNearest)
}

// attach binds a new framebuffer that draws to i, and returns what deletes it.
func (c *Context) attach(target uintptr, i Image) (detach func()) {
	name := c.bindNew("glGenFramebuffers", "glBindFramebuffer", target)
	if i.Target == Renderbuffer {
		c.gl("glFramebufferRenderbuffer", target, glColorAttachment0, Renderbuffer, uintptr(i.Name))
	} else {
		c.gl("glFramebufferTexture", target, glColorAttachment0, uintptr(i.Name), 0)
	}
	return func() { c.gl("glDeleteFramebuffers", 1, uintptr(unsafe.Pointer(&name))) }
}
