name: tomato-seg
display_name: ToMATo
categories: [Segmentation]
contributions:
  commands:
    - id: tomato-seg.widget
      title: Segment an image
      python_name: tomato_seg.napari_plugin.widget:SegmentWidget
    - id: tomato-seg.pick
      title: Pick objects with clicks, a box or scribbles
      python_name: tomato_seg.napari_plugin.pick_widget:PickWidget
    - id: tomato-seg.coffee
      title: Open a photograph of a cup of coffee
      python_name: tomato_seg.napari_plugin.sample:coffee
    - id: tomato-seg.reader
      title: Open an image with its channels and pixel size
      python_name: tomato_seg.napari_plugin.reader:get_reader
  readers:
    - command: tomato-seg.reader
      filename_patterns: ["*.tif", "*.tiff", "*.nd2", "*.czi", "*.lif", "*.nii", "*.nii.gz", "*.dcm", "*.mrc", "*.heic"]
  widgets:
    - command: tomato-seg.widget
      display_name: Segment
    - command: tomato-seg.pick
      display_name: Pick objects
  sample_data:
    - command: tomato-seg.coffee
      key: coffee
      display_name: Coffee
  menus:
    napari/layers/segment:
      - command: tomato-seg.widget
      - command: tomato-seg.pick
