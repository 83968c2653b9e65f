"""Two arms with dexterous hands, hinged objects, ROS 2."""
